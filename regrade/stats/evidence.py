from regrade.stats.predictions import predicted as predicted
from regrade.stats.predictions import predicted_before_grading as predicted_before_grading
from regrade.stats.sampling import model_codes as model_codes
