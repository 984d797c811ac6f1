"""
Finding slips in patients' records
==================================

Which of these records were typed wrongly, and where? We fit a detector on 300 patients of Efron,
Hastie, Johnstone and Tibshirani's diabetes study, and spoil some of the other records.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

from skdensity_trees import DensityOutlierDetector

study = load_diabetes(as_frame=True, scaled=False).frame
patients = study[["age", "bmi", "bp"]].assign(
    cholesterol=study.s1,
    ldl=study.s2,
    hdl=study.s3,
    build=pd.cut(study.bmi, [0, 25, 30, 99], labels=["lean", "heavy", "obese"]).astype(str),
    course=np.where(study.target > 140, "severe", "mild"),
)
rng = np.random.default_rng(0)
train, new = patients[:300], patients[300:].reset_index(drop=True)
detector = DensityOutlierDetector(contamination=0.03).fit(train)

# %%
# Three kinds of slip
# -------------------
# Only the first leaves the range of its column. In the others every cell is plausible alone.

slips = {
    "bp with a lost point": new.assign(bp=10 * new.bp),
    "ldl and hdl exchanged": new.assign(ldl=new.hdl, hdl=new.ldl),
    "another's cholesterol": new.assign(cholesterol=rng.permutation(new.cholesterol)),
}
sound = {"sound": new, "sound, a fifth missing": new.mask(rng.random(new.shape) < 0.2)}
for name, records in (sound | slips).items():
    print(f"{name:>24}: {np.mean(detector.predict(records) == -1):4.0%} flagged")

# %%
# Where is the slip?
# ------------------
# ``score_cells`` says how well each cell fits the rest of its row. When a sum does not add up, it
# cannot tell which of its terms is wrong, and marks them all.

shown = pd.concat({name: records[:3] for name, records in ({"sound": new} | slips).items()})
scores = detector.score_cells(shown)

figure, ax = plt.subplots(figsize=(9, 4.5), layout="constrained")
image = ax.imshow(scores, cmap="OrRd_r", vmin=-10, vmax=0, aspect="auto")
for (row, column), value in np.ndenumerate(shown.round(1).to_numpy()):
    colour = "white" if scores[row, column] < -6 else "black"
    ax.text(column, row, value, ha="center", va="center", color=colour)
ax.set_xticks(range(shown.shape[1]), shown.columns)
ax.set_yticks(range(len(shown)), shown.index.get_level_values(0))
figure.colorbar(image, label="score of the cell (nats)", extend="both")
plt.show()
