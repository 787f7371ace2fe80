from support import without_tensorflow


def test_the_keras_helper_and_the_built_ins_work_on_jax():
    without_tensorflow("jax", "integrations/keras_elsewhere.py", "models/models_elsewhere.py")
