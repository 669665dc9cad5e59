"""A publisher for games and subscribers for tutors, on Kafka.

    with Subscriber() as subscriber, Publisher() as publisher:
        answer = Response(event_id="e1", student_id="s1", skills=("slope",), correct=True)
        publisher.publish(answer)
        print(subscriber.wait_for(answer).skills["slope"].stop)

Without settings, they read LEARNSTREAM_KAFKA, LEARNSTREAM_PREFIX and so on, as the commands do.
"""

from learnstream.client.async_subscriber import AsyncSubscriber
from learnstream.client.outputs import OutputTopic, Tombstone
from learnstream.client.publisher import Publisher
from learnstream.client.replies import is_about
from learnstream.client.subscriber import Subscriber

__all__ = ["AsyncSubscriber", "OutputTopic", "Publisher", "Subscriber", "Tombstone", "is_about"]
