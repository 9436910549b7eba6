"""Contract tests: what the core assumes of each kind of part. They need no test framework.

Each raises `AssertionError`, with the promise that was broken; or else the part's own error.
"""

from dreamformer.testing.agent_parts import check_head, check_objective, check_planner
from dreamformer.testing.language import check_language
from dreamformer.testing.models import check_decoder, check_reward, check_tokenizer
from dreamformer.testing.registration import check_config, check_plugin
from dreamformer.testing.sequence_models import check_sequence_model
from dreamformer.testing.stand_ins import SPEC, write_play
from dreamformer.testing.training import check_logger, check_training
from dreamformer.testing.worlds import check_benchmark, check_data_format, check_policy

__all__ = [
    "SPEC",
    "check_benchmark",
    "check_config",
    "check_data_format",
    "check_decoder",
    "check_head",
    "check_language",
    "check_logger",
    "check_objective",
    "check_planner",
    "check_plugin",
    "check_policy",
    "check_reward",
    "check_sequence_model",
    "check_tokenizer",
    "check_training",
    "write_play",
]
