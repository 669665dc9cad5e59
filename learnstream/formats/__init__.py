"""Tables, DataShop, ASSISTments, Open Game Data, xAPI and Caliper, read as native events."""
