import ast
import textwrap

import pytest

HEADER = "from paddle.trainer_config_helpers import *\n"
LISTS = {"layers", "parameters", "evaluators", "inputs", "input_layers", "dims", "update_hooks"}
LISTS |= {"input_layer_names", "output_layer_names", "config_files", "file_names", "array"}
LISTS |= {"sub_models", "in_links", "out_links", "memories"}


def read_text_proto(text):
    stack = [{}]
    for line in map(str.strip, text.splitlines()):
        if line == "}":
            stack.pop()
            continue
        name, _, word = line.partition(" ")
        name = name.rstrip(":")
        value = {} if word == "{" else ast.literal_eval(word if word[0] == '"' else word.title())
        if name in LISTS:
            stack[-1].setdefault(name, []).append(value)
        else:
            stack[-1][name] = value
        if word == "{":
            stack.append(value)
    return stack[0]


class Dump:
    """What `paddle dump_config` made of a config."""

    def __init__(self, done):
        self.log = done.stderr
        self.whole = read_text_proto(done.stdout)
        self.model = self.whole["model_config"]
        self.layers = {layer["name"]: layer for layer in self.model["layers"]}
        self.parameters = {each["name"]: each for each in self.model.get("parameters", [])}

    def start_of(self, parameter):
        """The mean, deviation and strategy of its initial values."""
        fields = {"initial_mean": 0, "initial_std": 0.01, "initial_strategy": 0}
        return pytest.approx([self.parameters[parameter].get(*field) for field in fields.items()])


class Configs:
    """Runs the body of a config, whose first line is line 2 of conf.py."""

    def __init__(self, paddle):
        self.paddle = paddle

    def _command(self, body, arguments):
        self.paddle.write("conf.py", HEADER + textwrap.dedent(body).lstrip("\n"))
        return "dump_config", "conf.py", arguments, "--whole"

    def dump(self, body, arguments=""):
        return Dump(self.paddle.succeed(*self._command(body, arguments)))

    def error(self, body, arguments=""):
        return self.paddle.fail(*self._command(body, arguments))


@pytest.fixture
def config(paddle):
    return Configs(paddle)
