"""Where a runner listens, and what the embedded server keeps and connects to."""

from pydantic import BaseModel, Field, SecretStr


class WebSettings(BaseModel):
    host: str = "127.0.0.1"
    port: int | None = Field(default=None, ge=0, le=65535)
    """Unset, the runner's own default. 0 takes a free port."""
    token: SecretStr | None = None
    """Asked for by everything but health and metrics. Any host but loopback needs one."""


class ServerSettings(WebSettings):
    pass
