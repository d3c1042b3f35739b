"""The names under which other people's files hold the fields that we read."""

import re
import unicodedata
from collections.abc import Iterable

# Our name of a field -> its spellings, as `plain` writes them. The first one that a file has is used.
SPELLINGS = {
    "video": "video videoid videoname vid videofile filename file videouid videopath clip clipid clipname",
    "label": "label labels labelname class classname type action actionname category activity behavior behaviour",
    "label_id": "labelid labelindex labelidx classid classindex classidx typeidx actionid categoryid",
    "segment": "segment timestamps timestamp",
    "start": (
        "start starts startsec startseconds starttime starttimes tstart tinit starttimestamp begin xmin "
        "starttimesec starttimeseconds begintime onset"
    ),
    "end": (
        "end ends endsec endseconds endtime endtimes tend endtimestamp stop stoptime stoptimestamp xmax "
        "endtimesec endtimeseconds stops stopsec stopseconds offset"
    ),
    "start_frame": "startframe framestart startframes finit",
    "end_frame": "endframe stopframe frameend endframes fend",
    "score": "score scores confidence conf probability prob",
    "emitted_at": (
        "emittedat gentime emitted emissiontime emittime emittedtime emitteds emittedats emitat emit emits emission "
        "emittimes emissions emissiontimes temit generationtime generatedat decisiontime detectedat"
    ),
    "subset": "subset split",
    "duration": "duration durations durationsec durationsecond durationseconds videoduration",
    "fps": "fps framerate",
    "frames": "durationframe frame videoframes numframes",
    "instances": "annotations actions instances segments",
}
_SPELLING_LISTS = {field: spellings.split() for field, spellings in SPELLINGS.items()}
_PUNCTUATION = re.compile(r"[\W_]")


def plain(key: str) -> str:
    """A column's name in lower case, without spaces and punctuation: `Start (s)` becomes `starts`."""
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", key).lower())


def find_fields(keys: Iterable[str]) -> dict[str, str]:
    """Our name of a field -> the key that holds it."""
    key_by_spelling = {plain(key): key for key in keys}
    found = {}
    for field, spellings in _SPELLING_LISTS.items():
        for spelling in spellings:
            if spelling in key_by_spelling:
                found[field] = key_by_spelling[spelling]
                break
    if "end" in found and plain(found["end"]) == "offset" and "onset" not in key_by_spelling:
        del found["end"]  # an offset is an end only beside an onset
    return found


def names_segments(keys: Iterable[str]) -> bool:
    """Whether these columns hold a video, a start and an end, in seconds or in frames."""
    fields = find_fields(keys).keys()
    return {"video", "start", "end"} <= fields or {"video", "start_frame", "end_frame"} <= fields
