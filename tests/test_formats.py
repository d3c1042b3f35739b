"""Each format beyond its usual case: other export settings, slips that would change a score, and limits."""

import datetime
import json
import lzma
import random
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pytest
from helpers import write_annotations, write_predictions

from ontal_bench import UserError, evaluate
from ontal_bench.files.annotations import read_annotations
from ontal_bench.files.predictions import read_predictions
from ontal_bench.files.text import read_spreadsheet_text
from ontal_bench.files.unpacking import MIB
from ontal_bench.results.alignment import align

CASES = Path(__file__).parent / "cases" / "files"
TRUTH = [("a", "jump", 1.5, 4.0), ("a", "run", 61.0, 70.0)]
FOUND = [(*row, 0.5) for row in TRUTH]
CSV = "video,label,start,end\na,jump,1.5,4\na,run,61,70\n"
BORIS = "Observation id,Source,Time offset (s),Media duration (s),Subject,Behavior,Behavior type,"
BORIS_AGGREGATED = BORIS + "Start (s),Stop (s),Media file name\n"
BORIS_TABULAR = BORIS + "Time,Media file name\n"
VIA = """# Exported using VGG Image Annotator
# ATTRIBUTE = {"1":{"aname":"Activity","options":{"0":"jump","1":"run"}},"2":{"aname":"Note","options":{}}}
# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata
"1_a","[""a.mp4""]",0,"[1.5,4]","[]","{""1"":""0"",""2"":""blurred""}"
"1_b","[""a.mp4""]",0,"[61,70]","[]","{""1"":""1""}"
"1_c","[""a.mp4""]",0,"[9]","[2,1,1,5,5]","{""1"":""1""}"
"""


def timeline(label, first, last):
    return {"ranges": [{"start": first, "end": last}], "timelinelabels": [label]}


def studio_task(video, *annotations):
    return {"data": {"video": video}, "annotations": list(annotations)}


def studio_annotation(*values, **facts):
    return {"result": [{"from_name": "acts", "value": value} for value in values], **facts}


TIMELINES = [timeline("jump", 4, 8), timeline("run", 123, 140)]  # TRUTH at 2 frames a second
SOUND_REGIONS = [{"start": start, "end": end, "labels": [label]} for _, label, start, end in TRUTH]

# Each holds TRUTH in a file called a.txt. The second entry is the options.
FORMS = {
    "frames": ("video,label,start_frame,stop_frame\na,jump,3,8\na,run,122,140\n", {"fps": 2}),
    "frames and their rate": ("video,label,startFrame,endFrame,fps\na,jump,3,8,2\na,run,122,140,2\n", {}),
    "chosen column": ("video,label,Move,start,end\na,x,jump,1.5,4\na,x,run,61,70\n", {"label_column": "move"}),
    "elan in seconds": ("hand\t\t1.5\t4.0\tjump\nhand\t\t61.0\t70.0\trun\n", {}),
    "elan in msec": ("hand\tAnn\t1500\t4000\t2500\tjump\nhand\tAnn\t61000\t70000\t9000\trun\n", {}),
    "elan in two units": ("h\t1.5\t1500\t4.0\t4000\tjump\nh\t61.0\t61000\t70.0\t70000\trun\n", {}),
    "elan with its media": ('"#file:///x/a.mp4 -- Monday"\n\nh\t\t1.5\t4.0\tjump\nh\t\t61.0\t70.0\trun\n', {}),
    "elan tiers as classes": ("jump\t\t1.5\t4.0\t2.5\t\nrun\t\t61.0\t70.0\t9.0\t\n", {"label_column": "tier"}),
    "elan one tier": (
        "Begin Time   Msec \tEnd Time   Msec \tact\tspeech\n1500\t4000\tjump\thello\n61000\t70000\trun\t\n",
        {"label_column": "act"},
    ),
    "elan time columns are no tiers": (
        "Begin Time   Msec \tEnd Time   Msec \tact\tFile\n1500\t4000\tjump\ta.eaf\n61000\t70000\trun\ta.eaf\n",
        {},
    ),
    "boris second file and offset": (
        BORIS_AGGREGATED
        + "o,player #1:C:/z.mp4;C:/a.mp4,10,100;80,,jump,STATE,111.5,114,C:/a.mp4\n"
        + 'o,player #1:C:/z.mp4;C:/a.mp4,10,100;80,,run,STATE,"171,000","180,000",C:/a.mp4\n',
        {},
    ),
    "boris live": (BORIS_AGGREGATED + "a,NA,0,NA,,jump,STATE,1.5,4,NA\na,NA,0,NA,,run,STATE,61,70,NA\n", {}),
    "via with ids": (VIA, {"label_column": "Activity"}),
    "label studio takes the ground truth": (
        [
            studio_task(
                "/data/upload/3/0a1b2c3d-a.mp4",
                studio_annotation(timeline("run", 1, 2), updated_at="2025-02"),
                studio_annotation(*TIMELINES, updated_at="2025-01", ground_truth=True),
            ),
            studio_task("b.mp4", studio_annotation(timeline("run", 1, 2), was_cancelled=True)),
        ],
        {"fps": 2},
    ),
    "label studio minimal": (
        [{"video": "s3://x/a.mp4", "annotator": 1, "annotation_id": 1, "x": TIMELINES}],
        {"fps": 2},
    ),
    "label studio sound track": (
        [studio_task("/data/local-files/?d=x%2Fa.mp4", studio_annotation(*SOUND_REGIONS))],
        {},
    ),
}


def write(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("form", FORMS)
def test_export_settings_give_the_same_instances(tmp_path, form):
    content, options = FORMS[form]
    annotations = read_annotations(write(tmp_path / "a.txt", content), **options)
    assert annotations.instances.rows() == TRUTH
    assert list(annotations.videos) == ["a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tjump\t1.5\t4\tnote\n", "neither JSON nor"),  # no header, and nothing shows that it is ELAN's
        ("jump\t\t1.5\t4.0\t2.5\t\n", "--label-column tier"),
        (VIA, "Activity, Note.*--label-column"),
        (BORIS_TABULAR + "o,,0,9,,run,START,1,a.mp4\n", "line 2.*no STOP"),
        (BORIS_TABULAR + "o,,0,9,x,run,START,1,a.mp4\no,,0,9,y,run,STOP,2,a.mp4\n", "line 3.*out of turn"),
        (BORIS_AGGREGATED + "o,,0,9,,run,STATE,1,2,a.mp4\no,,0,9,,run,STATE,7,8,b.mp4\n", "several media files"),
        ("id,actions,length\na,c001 1.0,9\n", "line 2.*like `c001"),
        ({"videos": [{"clips": [{"clip_uid": "c", "annotations": [{"labels": 3}]}]}]}, "clip 'c'.*`labels`"),
        ("video,start,end,move\na,1,2,x\n", "move with --label-column"),
        ("video,label,start,end,split1,split2\na,x,1,2,train,test\n", "split1, split2 could hold the subsets"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_doubtful_exports_are_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read_annotations(write(tmp_path / "a.txt", content))


def test_boris_pairs_the_events_of_each_subject(tmp_path):
    events = ["x,run,START,1", "y,run,START,2", "x,run,STOP,3", "y,run,STOP,4"]
    content = BORIS_TABULAR + "".join(f"o,,0,9,{event},a.mp4\n" for event in events)
    annotations = read_annotations(write(tmp_path / "a.csv", content))
    assert annotations.instances.rows() == [("a", "run", 1, 3), ("a", "run", 2, 4)]
    assert "not used: Subject" in annotations.warnings[0]


def test_a_column_holds_subsets_only_if_its_values_do(tmp_path):
    tennis = read_annotations(write(tmp_path / "a.csv", "video,set,label,start,end\na,1,x,1,2\nb,2,x,1,2\n"))
    assert tennis.subsets == [""] and "not used: set" in tennis.warnings[0]
    items = [{"label": "x", "segment": [1, 2]}]
    database = {name: {"part": name, "annotations": items} for name in ("Training", "Testing")}
    assert read_annotations(write(tmp_path / "a.json", database)).subsets == ["testing", "training"]


def test_unused_columns_of_both_files_are_named(tmp_path):
    truth = write(tmp_path / "a.csv", "video,label,start,end,ignore\na,jump,1.5,4,1\n")
    found = write(tmp_path / "p.json", {"a": [{"label": "jump", "segment": [1.5, 4], "score": 1, "when": 5}]})
    first, second = evaluate(truth, found)["warnings"]
    assert "not used: ignore" in first and "not used: when" in second and "`emitted_at`" in second


def test_omissions_are_counted_in_the_chosen_subset():
    annotations = read_annotations(CASES / "multithumos-reversed" / "annotations.json")
    assert annotations.subset("validation").warnings == []
    assert len(annotations.subset("test").warnings) == 2


def test_labels_that_the_file_numbers_apart_stay_apart(tmp_path):
    content = "video,label,label_id,start,end\na,Run,0,1,2\na,run,1,3,4\n"
    assert read_annotations(write(tmp_path / "a.csv", content)).classes == ("Run", "run")


def test_a_challenge_file_against_plain_annotations(tmp_path):
    challenge = CASES / "epic-kitchens" / "challenge.json"
    epic = CASES / "epic-kitchens" / "annotations.csv"
    verbs = write_annotations(tmp_path / "v.json", read_annotations(epic, "verb_class").instances.rows())
    actions = write_annotations(tmp_path / "a.json", read_annotations(epic, "action").instances.rows())
    with pytest.raises(UserError, match="--label-column"):
        evaluate(verbs, challenge)
    assert evaluate(verbs, challenge, label_column="verb")["average_map"] == pytest.approx(520 / 9)
    assert evaluate(actions, challenge)["average_map"] == pytest.approx(655 / 18)
    with pytest.raises(UserError, match="no column 'verb'"):
        evaluate(verbs, CASES / "epic-kitchens" / "predictions-verbs.json", label_column="verb")


def test_epic_ids_need_no_scheme_when_a_verb_is_absent(tmp_path):
    found = write_predictions(tmp_path / "p.json", [("P90_01", 2, 55, 65.4, 1), ("P90_01", 96, 1, 2, 1)])
    result = evaluate(CASES / "epic-kitchens" / "annotations.csv", found, label_column="verb_class")
    assert result["ap_per_class"]["2"][0] == 50 and result["counts"]["unknown_labels"] == {"96": 1}


def test_subsets_beside_must_cover_every_video(tmp_path):
    items = [{"label": "x", "segment": [1, 2]}]
    path = write(tmp_path / "anno.json", {"v_a": items, "v_b": items})
    write(tmp_path / "video_info.CSV", "video,subset\na,validation\n")
    with pytest.raises(UserError, match=r"video_info.*but not v_b"):
        read_annotations(path)


def test_scoring_many_videos_without_detections_is_pointed_out(tmp_path):
    truth = write(tmp_path / "a.csv", CSV + "b,run,1,2\nc,run,1,2\n")
    [warning] = evaluate(truth, write_predictions(tmp_path / "p.json", FOUND))["warnings"]
    assert "2 of 3 videos have no detection" in warning


def test_frames_are_noticed_with_or_without_durations(tmp_path):
    in_frames = [("a", "run", 1525, 1750, 1, 1775), ("a", "run", 1600, 1700, 0.5, 1775)]
    found = write_predictions(tmp_path / "p.json", in_frames)
    truth = write(tmp_path / "a.csv", CSV)
    assert "2 of 2 detections start long after" in evaluate(truth, found)["warnings"][0]
    assert evaluate(truth, found, fps=25)["mean_delay_s"] == 1

    with_duration = read_annotations(write_annotations(tmp_path / "a.json", TRUTH, duration=80))
    with pytest.raises(UserError, match="2 of 2 detections start after"):  # `leaderboard add` calls this
        align(read_predictions(found), with_duration, None, found)
    truth_in_frames = write_annotations(tmp_path / "f.json", [row[:4] for row in in_frames], duration=80)
    with pytest.raises(UserError, match="2 of 2 instances start after"):
        evaluate(truth_in_frames, found)


def test_a_frame_rate_never_rescales_seconds(tmp_path):
    result = evaluate(write(tmp_path / "a.csv", CSV), write_predictions(tmp_path / "p.json", FOUND), fps=25)
    assert result["average_map"] == 100 and "--fps is not used" in result["warnings"][0]


@pytest.mark.parametrize(
    ("true_name", "found_name", "average_map"),
    [("a", "D:\\clips\\a.MTS", 100), ("caf\u00e9", "cafe\u0301.mp4", 100), ("test/a", "train/a", 0)],
)
def test_video_names_match_across_systems(tmp_path, true_name, found_name, average_map):
    truth = write_annotations(tmp_path / "a.json", [(true_name, "x", 1, 2)])
    found = write_predictions(tmp_path / "p.json", [(found_name, "x", 1, 2, 1)])
    assert evaluate(truth, found)["average_map"] == average_map


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_never_misread(tmp_path, encoding):
    rng = random.Random(0)
    for _ in range(50):
        highest = rng.choice([0x100, 0x500, 0xD800])
        content = CSV + "".join(chr(rng.randrange(0x20, highest)) for _ in range(rng.randint(1, 6)))
        (tmp_path / "a.csv").write_bytes(content.encode(encoding))
        assert read_spreadsheet_text(tmp_path / "a.csv")[0] == content


def test_a_workbook_gives_its_one_table_and_its_clock_times(tmp_path):
    rows = [["video", "label", "start", "end", "note"], ["a", "jump", 1.5, 4], ["a", "run", datetime.time(0, 1, 1), 70]]
    annotations = read_annotations(write_workbook(tmp_path / "a.xlsx", about=[["My study"]], labels=rows))
    assert annotations.instances.rows() == TRUTH and "not about" in annotations.warnings[0]
    with pytest.raises(UserError, match=r"several sheets.*train, test"):
        read_annotations(write_workbook(tmp_path / "b.xlsx", train=rows, test=rows))


def test_a_time_that_excel_took_for_hours_is_refused(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["video", "label", "start", "end"])
    workbook.active.append(["a", "run", datetime.time(1, 1), 70])
    workbook.active["C2"].number_format = "h:mm"
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(UserError, match=r"row 2: start.*hours or minutes"):
        read_annotations(tmp_path / "a.xlsx")


def peak_bytes_of_refusal(path):
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="unpacks to more than"):
            read_predictions(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_small_xz_file_cannot_fill_the_memory(tmp_path):
    path = tmp_path / "p.json.xz"
    path.write_bytes(lzma.compress(b"[", preset=0) + 200 * lzma.compress(b"{}," * 400_000, preset=0))  # 240 MB
    assert peak_bytes_of_refusal(path) < 32 * MIB


def test_a_large_xz_file_within_the_limit_is_read_whole(tmp_path):
    noise = random.Random(0).randbytes(100_000).hex()
    text = json.dumps(
        {"note": noise + " " * 9 * MIB, "results": {"a": [{"label": "x", "segment": [1, 2], "score": 1}]}}
    )
    path = tmp_path / "p.json.xz"
    path.write_bytes(lzma.compress(text.encode(), preset=0))
    assert read_predictions(path).rows() == [("a", "x", 1, 2, 1)]


def test_a_small_workbook_cannot_fill_the_memory(tmp_path):
    padded = write_workbook(tmp_path / "padded.xlsx")
    with zipfile.ZipFile(padded, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * 40 * MIB)
    assert peak_bytes_of_refusal(padded) < 32 * MIB

    sparse = write_workbook(tmp_path / "sparse.xlsx", wide=[{16_384: "x"}, *[["x"]] * 1000])
    assert peak_bytes_of_refusal(sparse) < 32 * MIB
