"""CelebA's attribute split and weak-label categories, from Table 3 of the VMAML paper."""

from collections.abc import Sequence

from metalearn.data.attribute_tables import Group
from metalearn.data.tables import fold

# Each category's training, validation and test attributes.
_TABLE_3 = {
    "eyes": ("Arched_Eyebrows Bags_Under_Eyes Bushy_Eyebrows", "", "Eyeglasses Narrow_Eyes"),
    "hair": (
        "Bald Bangs Black_Hair Blond_Hair Brown_Hair Receding_Hairline Straight_Hair Wavy_Hair",
        "",
        "Gray_Hair Wearing_Hat",
    ),
    "nose_mouth": (
        "Big_Lips Pointy_Nose Wearing_Lipstick",
        "Big_Nose Smiling",
        "Mouth_Slightly_Open Mustache",
    ),
    "cheeks_neck": (
        "Goatee High_Cheekbones No_Beard Rosy_Cheeks Sideburns Wearing_Earrings",
        "Wearing_Necklace Wearing_Necktie",
        "5_o_Clock_Shadow Double_Chin",
    ),
    "general": ("Attractive Blurry Chubby Male Oval_Face", "Pale_Skin", "Heavy_Makeup Young"),
}


def celeba_groups(source: str, names: Sequence[str]) -> dict[str, Group]:
    """The group of each of `names`, with the categories in the paper's order."""
    remaining = {fold(name): name for name in names}
    groups = {
        remaining.pop(fold(name)): Group(category, split)
        for category, splits in _TABLE_3.items()
        for split, members in enumerate(splits)
        for name in members.split()
        if fold(name) in remaining
    }
    if remaining:
        raise ValueError(
            f"{source} has attributes that are not CelebA's: {', '.join(remaining.values())}. "
            "Attributes of your own go in a table named attributes.csv"
        )
    return groups
