"""From linalg to XDNA2 bundles."""

PASS_HOMES = {
    "lower-to-xdna": "linalg_to_xdna:LowerToXdna",
    "xdna-fold-widening": "fold_widening:XdnaFoldWidening",
    "convert-linalg-to-xdna": "linalg_to_xdna:ConvertLinalgToXdna",
    "xdna-schedule": "schedule:XdnaSchedule",
}
