"""CALVIN (Mees et al., 2022): its success rules, chains, data format and simulator."""

from dreamformer_plugins.calvin.tasks import tasks_done

__all__ = ["tasks_done"]
