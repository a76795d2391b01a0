from support.made_runs import command


def rows(*words):
    return {line.split()[0]: line for line in command("tasks", *words).output.splitlines()[2:]}


def test_tasks_are_listed_with_size_needs_and_description():
    listed = rows()
    assert all(
        text in listed["bfcl_web_search_base_fc"] for text in ("100", "tools", "key:SERPAPI_API_KEY", "extra:web")
    )
    assert "vision" in listed["reform"]
    assert "2,251" in listed["bfcl_live"]


def test_a_pattern_is_a_wildcard_a_part_of_a_name_or_a_group():
    assert list(rows("mnms_j*")) == list(rows("MNMS_JSON")) == ["mnms_json", "mnms_json_structured"]
    assert list(rows("mnms")) == ["mnms", "mnms_json", "mnms_code", "mnms_step"]


def test_one_task_shows_its_options_metrics_and_fields():
    shown = command("tasks", "mnms_step").output
    assert all(text in shown for text in ("max_reply", "max_gen_toks=1024", "edge_f1", "user_request"))
    assert all(command("tasks", name).exit_code == 0 for name in ("custom_judge", "reform_vsr", "bfcl_memory_kv"))


def test_a_misspelt_name_gets_suggestions():
    done = command("tasks", "mnms_jsn")
    assert (done.exit_code, "Did you mean mnms_json" in done.output) == (2, True)
