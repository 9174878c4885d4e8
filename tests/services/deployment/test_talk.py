import tomllib

from corestage.deployment.blueprint import Blueprint
from corestage.deployment.config import load_preset, parse_config
from corestage.deployment.selection import LocalModel, Selection
from corestage_stages.discovery import plugin_named
from tests.support.servers import TOY_CHAT, toy_config

SPEECH = toy_config(kinds=("asr", "ar", "vocoder"))
LOADED = LocalModel("other", plugin_named("toy-chat"), 0)


def selection(config):
    return Selection(Blueprint.of(parse_config(tomllib.loads(config))))


def test_loading_the_last_model_that_a_conversation_needs_makes_its_pipeline():
    loaded = selection(SPEECH).loading(LOADED)
    talk, starter = loaded.blueprint().pipelines["talk"], load_preset("starter").pipelines["talk"]
    assert talk.stages == ("the-asr", "other", "the-ar", "the-vocoder")
    assert talk.options == {key: starter.options[key] for key in ("system", "max_tokens")}
    assert "talk" not in loaded.unloading("other").blueprint().pipelines
    assert "talk" not in selection(toy_config()).loading(LOADED).blueprint().pipelines


def test_a_model_takes_the_place_of_an_unloaded_one_with_the_options_that_still_fit():
    options = 'options = { system = "Be brief.", turn_silence = 1, the-chat.reply = "No." }'
    both = selection(SPEECH + TOY_CHAT + options).loading(LOADED)
    assert both.blueprint().pipelines["talk"].stages[1] == "the-chat"
    talk = both.unloading("chatter").blueprint().pipelines["talk"]
    assert talk.stages[1] == "other"
    assert talk.options == {"system": "Be brief.", "turn_silence": "1"}


def test_a_config_gets_no_pipeline_that_it_did_not_ask_for():
    config = SPEECH + TOY_CHAT.partition("[pipelines.talk]")[0]
    assert "talk" not in selection(config).loading(LOADED).blueprint().pipelines


def test_a_stages_own_options_hold_against_the_presets():
    chat = '[stages.chat]\nplugin = "toy-chat"\nmodel = "chatter"\noptions.system = "Mine."'
    listener = LocalModel("ears", plugin_named("toy-scribe"), 0)
    options = selection(toy_config() + chat).loading(listener).blueprint().pipelines["talk"].options
    assert "max_tokens" in options and "system" not in options
