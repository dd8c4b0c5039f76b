"""The passes between Trainium's levels."""

PASS_HOMES = {
    "lower-to-bir": "pipelines:LowerToBir",
    "convert-nki-to-penguin": "nki_to_penguin:ConvertNkiToPenguin",
    "convert-penguin-to-bir": "penguin_to_bir:ConvertPenguinToBir",
}
