import sys

from cohortwatch_streams.cli.main import main

sys.exit(main())
