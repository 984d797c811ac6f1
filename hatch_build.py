"""The build hook that compiles every kernel, for a wheel or for an editable install."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MACHINE_CODE_PATH = "skdensity_trees/_machine_code"


class PrecompileHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._temporary_directory = TemporaryDirectory()
        if version == "editable":
            output_directory = Path(self.root, MACHINE_CODE_PATH)
        else:
            # The source tree may be read-only, or hold the files of other targets.
            output_directory = Path(self._temporary_directory.name, "machine_code")
            build_data["force_include"][str(output_directory)] = MACHINE_CODE_PATH
            build_data["pure_python"] = False
            build_data["infer_tag"] = True
        command = [sys.executable, "-m", "skdensity_trees.precompile", "--portable"]
        command += ["--output-directory", str(output_directory)]
        # The package is imported from the working directory, which PYTHONSAFEPATH would prevent.
        environment = os.environ | {"PYTHONSAFEPATH": ""}
        subprocess.run(command, cwd=self.root, env=environment, check=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._temporary_directory.cleanup()
