"""nbval's settings."""


def pytest_collectstart(collector):
    # Sweeps report their progress on standard error, which saved notebooks leave out.
    if collector.path.suffix == ".ipynb" and hasattr(collector, "skip_compare"):
        collector.skip_compare += ("stderr",)
