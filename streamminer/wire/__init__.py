"""Events over ZeroMQ: frames, the publisher and the subscriber."""
