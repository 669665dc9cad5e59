"""The engine on Kafka, Faust and Redis: intake, modeler, store, and the operations on them."""
