"""The names of a model's classes."""

import ast

#: By COCO's category id, including the ids that its published labels leave unused.
COCO = tuple(
    name.replace("_", " ")
    for name in """N/A person bicycle car motorcycle airplane bus train truck boat traffic_light
    fire_hydrant street_sign stop_sign parking_meter bench bird cat dog horse sheep cow elephant
    bear zebra giraffe hat backpack umbrella shoe eye_glasses handbag tie suitcase frisbee skis
    snowboard sports_ball kite baseball_bat baseball_glove skateboard surfboard tennis_racket
    bottle plate wine_glass cup fork knife spoon bowl banana apple sandwich orange broccoli carrot
    hot_dog pizza donut cake chair couch potted_plant bed mirror dining_table window desk toilet
    door tv laptop mouse remote keyboard cell_phone microwave oven toaster sink refrigerator
    blender book clock vase scissors teddy_bear hair_drier toothbrush""".split()
)
#: The ONNX metadata entry in which Ultralytics lists them, as a Python list or dict.
METADATA_KEY = "names"


def detr_labels(classes: int) -> tuple[str, ...]:
    """A checkpoint holds no names, so only one with COCO's classes gets any."""
    return COCO if classes == len(COCO) else ()


def parse_labels(text: str) -> list[str]:
    """None at all, if the entry turns out to mean something else."""
    try:
        names = ast.literal_eval(text)
        return [str(names[index]) for index in range(len(names))]
    except (SyntaxError, ValueError, TypeError, LookupError):
        return []
