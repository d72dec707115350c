"""The gate inside other systems: a Dagster component, Airflow operators, and promotion steps."""
