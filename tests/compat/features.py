"""Fails if a published crate has lost a feature, or a feature no longer turns on another.

features.py RELEASE_MANIFEST TODAYS_MANIFEST
"""

import json
import subprocess
import sys


def enabled_by(feature: str, features: dict[str, list[str]]) -> set[str]:
    others = (enabled_by(other, features) for other in features[feature] if other in features)
    return {feature}.union(*others)


def promises(manifest: str) -> set[str]:
    command = ["cargo", "metadata", "--locked", "--no-deps", "--format-version=1"]
    metadata = json.loads(subprocess.check_output([*command, "--manifest-path", manifest]))
    return {
        f"{package['name']}: `{feature}` turns on `{other}`"
        if other != feature
        else f"{package['name']} has `{feature}`"
        for package in metadata["packages"]
        if package["publish"] != []
        for feature in package["features"]
        for other in enabled_by(feature, package["features"])
    }


def main(release: str, today: str) -> None:
    promised = promises(release)
    assert promised, "found no feature in the release"
    if broken := promised - promises(today):
        sys.exit("\n".join(f"no longer true: {promise}" for promise in sorted(broken)))
    print("ok: the release's cargo features are all there")


if __name__ == "__main__":
    main(*sys.argv[1:])
