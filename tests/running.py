"""Runs `streamminer` as a user would."""

import json
import re
import subprocess


def streamminer(*arguments, status=0, **options):
    """Run the command to its end, check its exit status, and give the finished process."""
    command = ["streamminer", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    done.stderr = re.sub(r"(?m)^streamminer: compiling .*\n", "", done.stderr)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def last_json(verb, *arguments, **options):
    """The last JSON line that a one-word command prints."""
    return json.loads(streamminer(verb, "--json", *arguments, **options).stdout.splitlines()[-1])
