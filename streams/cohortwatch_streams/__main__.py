from cohortwatch_streams.cli.main import launch

launch()
