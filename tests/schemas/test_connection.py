import pytest
from pydantic import ValidationError

from learnstream.schemas.connection import KafkaSettings
from learnstream.schemas.errors import InputError


def test_brokers_are_a_list_of_names_or_addresses():
    options = KafkaSettings(kafka="kafka-1:9092, [::1]:9093,localhost").client_options()
    assert options["bootstrap_servers"] == ["kafka-1:9092", "[::1]:9093", "localhost"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kafka": "127.0.0.1:abc"}, "host:port"),
        ({"kafka": "127.0.0.1:70000"}, "host:port"),
        ({"kafka": "kafka://me:hunter2@127.0.0.1:9092"}, "host:port"),
        ({"kafka_password": "hunter2"}, "needed together"),
        ({"kafka_ca_file": "missing.pem"}, "kafka_ca_file"),
        ({"kafka_key_file": __file__}, "needs kafka_cert_file"),
    ],
)
def test_unusable_settings_are_refused_without_showing_a_password(settings, cause):
    with pytest.raises(ValidationError, match=cause) as refusal:
        KafkaSettings(**settings)
    assert "hunter2" not in str(refusal.value)


def test_a_file_that_is_no_certificate_is_bad_input():
    with pytest.raises(InputError, match="certificate"):
        KafkaSettings(kafka_ca_file=__file__).client_options()
