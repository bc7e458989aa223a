from regrade.stats.agreement import Agreement as Agreement
