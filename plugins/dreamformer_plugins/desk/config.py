from dreamformer_plugins.calvin.config import CalvinTasksConfig


class DeskConfig(CalvinTasksConfig):
    """A built-in look-alike of CALVIN's desk, with its 34 tasks and four scenes."""
