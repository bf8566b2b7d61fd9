from pydantic import BaseModel


class KafkaSettings(BaseModel):
    broker: str | None = None
