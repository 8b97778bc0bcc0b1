"""Write a modified acoustic model in the format of the model that it was derived from."""

import logging

from asrbridge.core.files import PathLike, create_binary, read_bytes
from asrbridge.core.model import AcousticModel
from asrbridge.core.outputs import atomic_path, check_output_directory
from asrbridge.core.protection import protect_inputs, register_model_directory
from asrbridge.formats import registry
from asrbridge.formats.kaldi.transition_ids import preserve_transition_ids
from asrbridge.formats.model.dictionary import filter_by_model_phones, read_dictionary
from asrbridge.recipes.fingerprints import Source
from asrbridge.recipes.resources.models import AcousticModelHandle, is_bundled_pair

_log = logging.getLogger(__name__)


@protect_inputs()
def write_in_source_format(
    model: AcousticModel, output: PathLike, source: AcousticModelHandle, dictionary: Source
) -> None:
    """Write `model` and `dictionary` to `output`, as a self-contained model directory."""
    register_model_directory(source.source.path)
    check_output_directory(output)
    lexicon = None
    if not (is_bundled_pair(source, dictionary) and model.phones == source.loaded.model.phones):
        full_lexicon = read_dictionary(dictionary.path, model, encoding=dictionary.encoding)
        lexicon = filter_by_model_phones(full_lexicon, model)
    toolkit = registry.detect_format(source.source.path, "model").name
    with atomic_path(output) as directory:
        registry.write(model, directory, "model", toolkit, lexicon=lexicon)
        if lexicon is None:  # Parsing and formatting it would take most of a second.
            with create_binary(directory / "lexicon.dic") as stream:
                stream.write(read_bytes(dictionary.path))
        source_arguments = source.loaded.model, source.source.path, source.source.encoding
        if toolkit == "kaldi-model" and not preserve_transition_ids(
            model, directory, *source_arguments
        ):
            _log.warning("the phones have new numbers, so build new graphs from %s/lang", output)
