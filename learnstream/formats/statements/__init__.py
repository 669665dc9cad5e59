"""Events in JSON: native ones, xAPI statements and Caliper events."""
