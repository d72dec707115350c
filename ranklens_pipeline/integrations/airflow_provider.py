"""What Airflow reads when it discovers providers. It does so at every start, so this is light."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "ranklens-pipeline",
        "name": "ranklens",
        "description": "A release gate for search and recommendation rankers.",
        "operators": [
            {
                "integration-name": "ranklens",
                "python-modules": ["ranklens_pipeline.integrations.airflow"],
            }
        ],
    }
