from dreamformer import registry, testing


def test_the_plugin():
    testing.check_plugin("dreamformer_example.plugin")


def test_the_reward():
    testing.check_reward(registry.configure("reward", "huber", delta=0.5))


def test_the_tokenizer():
    testing.check_tokenizer(registry.configure("tokenizer", "thumbnail"))


def test_the_head():
    testing.check_head(registry.configure("head", "logistic", chunk=3))


def test_the_head_in_a_baseline():
    testing.check_training("tiny+mcil", ["agent.head.name=logistic", "agent.head.chunk=3"])


def test_the_logger():
    testing.check_logger(registry.configure("logger", "lowest"))


def test_the_recipe():
    testing.check_training("example")
