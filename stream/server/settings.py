from pydantic import BaseModel


class ServerSettings(BaseModel):
    host: str = "127.0.0.1"
    port: int | None = None
