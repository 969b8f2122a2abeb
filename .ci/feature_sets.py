"""Prints each distinct combination of a package's features, one a line."""

import json
import subprocess
import sys
from itertools import combinations


def with_implied(chosen: set[str], features: dict[str, list[str]]) -> set[str]:
    implied = chosen | {other for name in chosen for other in features[name] if other in features}
    return chosen if implied == chosen else with_implied(implied, features)


def main(package: str) -> None:
    command = ["cargo", "metadata", "--locked", "--no-deps", "--format-version=1"]
    packages = json.loads(subprocess.check_output(command))["packages"]
    [features] = [found["features"] for found in packages if found["name"] == package]
    names = sorted(set(features) - {"default"})
    for size in range(len(names) + 1):
        for chosen in combinations(names, size):
            if with_implied(set(chosen), features) == set(chosen):
                print(",".join(chosen))


if __name__ == "__main__":
    main(sys.argv[1])
