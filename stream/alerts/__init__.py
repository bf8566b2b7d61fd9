"""When a case needs a planner, and the sentence that tells them why."""
