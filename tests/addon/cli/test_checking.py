from crosswire.addon.cli import checking


def test_check_explains_the_conditions_in_their_order(configured, capsys):
    routes = [
        {"model": "m", "provider": "mine", "upstream_model": "long", "when": {"min_input_tokens": 60_000}},
        {"model": "*", "provider": "mine", "upstream_model": "cheap", "when": {"role": "classifier"}},
        {"model": "m", "provider": "mine", "upstream_model": "usual"},
    ]
    config = configured(routes=routes)
    assert checking.explain(config, "m")
    _, first, long, second, cheap, otherwise, _, usual = capsys.readouterr().out.splitlines()
    assert first == f"  When {config.routes[0].when}:" and "as long" in long
    assert second == f"  Else, when {config.routes[1].when}:" and "as cheap" in cheap
    assert otherwise == "  Otherwise:" and "as usual" in usual

    checking.outline(config)
    assert f"  * when {config.routes[1].when} -> mine as cheap\n" in capsys.readouterr().out
