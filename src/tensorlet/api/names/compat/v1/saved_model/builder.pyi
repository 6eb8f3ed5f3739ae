from tensorlet.saving.v1.saved_model import SavedModelBuilder as SavedModelBuilder
