from hypothesis import HealthCheck, settings

# Seeded, and without deadlines: a first example may have to wait for the compiler.
settings.register_profile(
    "tapewalk", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("tapewalk")
