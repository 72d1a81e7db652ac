"""What goes on inside a victim: captured activations, density models and t-SNE."""

from rllib_aprl.activations.settings import StudySettings
from rllib_aprl.activations.study import has_study, study_activations

__all__ = ["StudySettings", "has_study", "study_activations"]
