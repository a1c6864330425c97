# Loads the config, and plans the budget if there is one.

import sys
from pathlib import Path

sys.path.insert(0, str(Path(workflow.basedir, "workflow_scripts")))

from longdoc.campaign.rules import Campaign, Directives, exit_on_error
from longdoc.jobs.table import KINDS, Prepare

with exit_on_error():
    CAMPAIGN = Campaign(workflow, checkpoints, ancient)
