"""Chooses the videos that `--split validation` scores."""

import random
from collections import defaultdict

from ontal_bench.datasets.contents import Contents
from ontal_bench.errors import UserError

HELD_OUT_EVERY = 5
SPARE_MOVES = 500  # the search makes this many moves, and one more for each class
RANDOM_MOVE_SHARE = 0.2


def hold_out(contents: Contents) -> tuple[list[str], list[str]]:
    """The videos to train on and to validate on.

    These are the dataset's own validation videos if it has any. Otherwise every fifth training video by name is
    held out, or every fifth person, and then videos change sides until each class is on both.
    """
    own = sorted(contents.annotations.videos.keys() - {*contents.train, *contents.test})
    if own:
        return contents.train, own

    group_of = {video: contents.people.get(video, video) for video in contents.train}
    groups = sorted(set(group_of.values()))
    if len(groups) < HELD_OUT_EVERY:
        raise UserError(f"--split validation needs at least {HELD_OUT_EVERY} training videos.")
    classes_of: dict[str, set[str]] = {group: set() for group in groups}
    instances = contents.annotations.instances.in_videos(contents.train)
    for video, label in zip(instances.video, instances.label, strict=True):
        classes_of[group_of[video]].add(label)

    held_out = cover_classes(classes_of, set(groups[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]))
    train = [video for video in contents.train if group_of[video] not in held_out]
    validation = [video for video in contents.train if group_of[video] in held_out]
    return train, validation


def cover_classes(classes_of: dict[str, set[str]], held_out: set[str]) -> set[str]:
    """Change `held_out` so that every class is on both sides. Where none can be, training keeps the class.

    This is set splitting, which has no quick exact solution. The search takes a class that one side lacks and
    moves the group that does least harm, or now and then a random one, to get out of dead ends.
    """
    sides = _Sides(classes_of, held_out)
    stand_ins = [group for group in classes_of if group not in held_out | sides.pinned]
    for pinned, stand_in in zip(sorted(held_out & sides.pinned), reversed(stand_ins), strict=False):
        sides.move(pinned)
        sides.move(stand_in)

    rng = random.Random(0)  # only its random() is the same in every version of Python
    best = set(sides.held_out)
    best_lacking = sides.count_lacking()
    for _ in range(SPARE_MOVES + len(sides.groups_of)):
        lacking = sides.lacking()
        if not lacking:
            break
        candidates = sides.movable(lacking[int(rng.random() * len(lacking))])
        gentlest = min(candidates, key=sides.harm)
        classes_lost, _ = sides.harm(gentlest)
        if classes_lost and rng.random() < RANDOM_MOVE_SHARE:
            sides.move(candidates[int(rng.random() * len(candidates))])
        else:
            sides.move(gentlest)
        if sides.held_out and sides.count_lacking() < best_lacking:
            best = set(sides.held_out)
            best_lacking = sides.count_lacking()
    return best


class _Sides:
    """Groups of videos, each in training or held out, and for each class how many of its groups are held out."""

    def __init__(self, classes_of: dict[str, set[str]], held_out: set[str]) -> None:
        self.classes_of = classes_of
        self.groups_of: dict[str, list[str]] = defaultdict(list)
        for group, labels in classes_of.items():
            for label in labels:
                self.groups_of[label].append(group)
        # A group with a class that no other has must be trained on.
        self.pinned = {groups[0] for groups in self.groups_of.values() if len(groups) == 1}
        self.coverable = {
            label for label, groups in self.groups_of.items() if len(groups) > 1 and not self.pinned.issuperset(groups)
        }
        self.held_out: set[str] = set()
        self.num_held_out = dict.fromkeys(sorted(self.groups_of), 0)
        for group in held_out:
            self.move(group)

    def move(self, group: str) -> None:
        change = -1 if group in self.held_out else 1
        self.held_out ^= {group}
        for label in self.classes_of[group]:
            self.num_held_out[label] += change

    def untrained(self) -> list[str]:
        return [label for label, count in self.num_held_out.items() if count == len(self.groups_of[label])]

    def unvalidated(self) -> list[str]:
        return [label for label, count in self.num_held_out.items() if count == 0 and label in self.coverable]

    def lacking(self) -> list[str]:
        return self.untrained() or self.unvalidated()

    def count_lacking(self) -> tuple[int, int]:
        return len(self.untrained()), len(self.unvalidated())

    def movable(self, label: str) -> list[str]:
        return [group for group in self.groups_of[label] if group in self.held_out or group not in self.pinned]

    def harm(self, group: str) -> tuple[int, int]:
        """How many classes the group's side would lose if it left, and minus how many the other would gain."""
        lost = 0
        gained = 0
        for label in self.classes_of[group] & self.coverable:
            total = len(self.groups_of[label])
            held_out = self.num_held_out[label]
            on_this_side = held_out if group in self.held_out else total - held_out
            lost += on_this_side == 1
            gained += on_this_side == total
        return lost, -gained
