"""An environment in which ROS 2 processes reach each other, and nothing else."""

import os
from collections.abc import Mapping

from insulator_detector.resources import CONFIG_DIR

# Linux's ephemeral ports begin where domain 101's end.
DOMAINS = range(80, 100)
_OTHER_WAYS_OUT = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "FASTDDS_", "ROS_LOCALHOST_ONLY")


def localhost_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """A copy with a ROS domain other than its own, and DDS bound to 127.0.0.1."""
    domains = [str(domain) for domain in DOMAINS if str(domain) != environment.get("ROS_DOMAIN_ID")]
    kept = {
        name: text for name, text in environment.items() if not name.startswith(_OTHER_WAYS_OUT)
    }
    return kept | {
        "ROS_DOMAIN_ID": domains[os.getpid() % len(domains)],
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(CONFIG_DIR / "localhost.xml"),
        # Not LOCALHOST, which adds a transport of its own that listens on every interface.
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
    }
