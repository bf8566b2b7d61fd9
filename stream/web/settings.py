"""Where a runner listens, and where it posts alerts."""

from pydantic import BaseModel, Field, FilePath, HttpUrl, SecretStr, ValidationInfo, field_validator


class WebSettings(BaseModel):
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int | None = Field(default=None, ge=0, le=65535)
    """Unset, it is 8000 for `serve` and `board`, and a free one for `worker`, which logs it. 0
    takes a free port."""
    token: SecretStr | None = None
    """Opens every route. Any host but loopback needs it, or a board token."""
    board_token: SecretStr | None = None
    """The planners' password, which opens only the board's routes. It must differ from `token`."""
    webhook_url: SecretStr | None = None
    """Where each alert is posted. Such a URL often holds a key, so it is never shown."""
    webhook_ca_file: FilePath | None = None
    """Certificates to trust beside the system's, for the webhook, Slack and Teams."""

    @field_validator("token", "board_token")
    @classmethod
    def _is_its_own(cls, given: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        """A blank token is unset, and the line break that a file adds is no part of one."""
        token = SecretStr(given.get_secret_value().strip() if given else "") or None
        if token and token == info.data.get("token"):
            raise ValueError("must differ from token, or planners could change orders with it")
        return token

    @field_validator("webhook_url")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        try:
            return url and SecretStr(str(HttpUrl(url.get_secret_value())))
        except ValueError:
            raise ValueError("must be like https://HOST/PATH") from None
