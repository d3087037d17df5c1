"""Sites, variables, time, table schemas, AQI rules, and the model interface."""
