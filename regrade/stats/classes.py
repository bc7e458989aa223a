from regrade.stats.predictions import Predicted as Predicted
