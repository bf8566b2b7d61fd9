"""How suffixes are chosen."""

from typing import Literal

from pydantic import BaseModel, Field

DecoderName = Literal["shortlist", "greedy", "beam"]
RuleMode = Literal["contextualised", "filtered", "neural"]


class DecodingSettings(BaseModel):
    decoder: DecoderName = "shortlist"
    """How the remaining route is chosen."""
    beam_size: int = Field(default=3, ge=1, le=64)
    """How many routes a beam search follows at once, up to 64."""
    rule_mode: RuleMode = "contextualised"
    """Whether rules steer each step of a search, only sift its finished routes, or are only
    watched."""
    rule_weight: float = Field(default=0.5, ge=0, lt=1)
    """The rules' share of the score in a search that they steer."""
    suffix_resources: bool = True
    """If false, a predicted step names a resource only where a rule asks for one."""
