import os
import subprocess

from tests.support.servers import CORESTAGE


def test_text_is_printed_as_utf8_in_an_ascii_locale():
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [*CORESTAGE, "speak", "-", "--show-text"]
    done = subprocess.run(
        command, input="Café.".encode(), capture_output=True, env=os.environ | ascii_only
    )
    assert done.stdout.decode() == "Café.\n"
