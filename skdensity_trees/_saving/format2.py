"""The migration of a document from format 2 to format 3."""

import math

from .._runtime.fields import Record


def upgrade_encoders(document: Record) -> None:
    """Add the new fields to the document's encoder, and to those of a detector's folds."""
    for holder in (document, *document["estimator"].get("folds", ())):
        encoder = holder["columns"]
        # log_unseen is -log(2 × n_columns × (effective_sample_size + 1)).
        n_columns = len(encoder["codec_of_column"])
        encoder["effective_sample_size"] = math.exp(-encoder["log_unseen"]) / (2 * n_columns) - 1
        for record in encoder["codecs"]:
            codec = record.get("present", record)
            if codec["type"] == "dates":
                codec["log_invalid"] = 0.0
