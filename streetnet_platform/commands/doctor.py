"""`streetnet doctor`."""

import typer

from streetnet_platform.commands.options import AsJson, Config, HomeFolder, output, print_json
from streetnet_platform.settings.project import DEFAULT_CONFIG, load_settings


def doctor(
    config: Config = DEFAULT_CONFIG, home: HomeFolder = None, as_json: AsJson = False
) -> None:
    """Do a small piece of each source's job, and say what is wrong."""
    from streetnet_platform.survey.probes import diagnose

    findings = []
    for found in diagnose(load_settings(config)):
        findings.append(found)
        if not as_json:
            verdict = "ok  " if found["ok"] else "FAIL"
            output.print(f"{verdict} {found['city']} {found['source']}: {found['detail']}")
    if as_json:
        print_json(findings)
    raise typer.Exit(0 if all(found["ok"] for found in findings) else 1)
