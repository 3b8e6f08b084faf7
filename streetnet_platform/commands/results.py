"""`streetnet results`."""

from streetnet_platform.commands.options import AsJson, Config, HomeFolder, output, print_json
from streetnet_platform.experiments.results import read_results
from streetnet_platform.pipeline.workspace import Workspace
from streetnet_platform.reports.leaderboard import leaderboards
from streetnet_platform.reports.tables import print_table
from streetnet_platform.settings.project import DEFAULT_CONFIG


def results(
    config: Config = DEFAULT_CONFIG, home: HomeFolder = None, as_json: AsJson = False
) -> None:
    """Print the leaderboards."""
    space = Workspace.at(home, config)
    rows = read_results(space.home, space.settings)
    if as_json:
        print_json([row.as_json() for row in rows])
    elif rows:
        for table in leaderboards(rows):
            print_table(table, output)
    else:
        output.print(f"No model has been scored in {space.home.root} yet.")
