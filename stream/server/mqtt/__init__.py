"""Events from an MQTT broker, and outputs to it."""

from floorcast.stream.server.mqtt.publisher import Publisher
from floorcast.stream.server.mqtt.subscriber import Subscriber

__all__ = ["Publisher", "Subscriber"]
