"""A real pipeline: Comet searches OpenMS's example runs of bovine albumin, and PercolatorAdapter calls us."""

import os
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from rescore_support import PROGRAM, column, numbers, parse, rescore

EXAMPLES = Path("/usr/share/doc/openms/examples")
# Its decoys end in _rev. Nearly all its targets are of a soil bacterium, which the sample does not hold.
DATABASE = EXAMPLES / "TOPPAS/data/BSA_Identification/18Protein_SoCe_Tr_detergents_trace_target_decoy.fasta"
ALBUMIN, BACTERIUM = "P02769|ALBU_BOVIN", "SORC5"

pytestmark = pytest.mark.skipif(
    "LIBLINEAR_GPU_TEST_PIPELINE" not in os.environ, reason="./dev pipeline runs it"
)


def run_tool(folder, line):
    private = {"OPENMS_DISABLE_UPDATE_CHECK": "ON", "OPENMS_HOME_PATH": str(folder), "TMPDIR": str(folder)}
    done = subprocess.run(line.split(), cwd=folder, env=os.environ | private, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline")
    (folder / "percolator").symlink_to(PROGRAM)
    for run in "123":
        run_tool(
            folder,
            f"CometAdapter -in {EXAMPLES}/BSA/BSA{run}.mzML -database {DATABASE} -comet_executable comet-ms "
            "-instrument low_res -fragment_mass_tolerance 0.50025 -fragment_bin_offset 0.4 -num_hits 3 "
            f"-force -out {run}.idXML",
        )
    for line in [
        "IDMerger -in 1.idXML 2.idXML 3.idXML -merge_proteins_add_PSMs -out merged.idXML",
        f"PeptideIndexer -in merged.idXML -fasta {DATABASE} -decoy_string _rev -decoy_string_position suffix "
        "-out indexed.idXML",
        "PSMFeatureExtractor -in indexed.idXML -out features.idXML",
    ]:
        run_tool(folder, line)
    return folder


def adapt(folder, options):
    """With the options that quantms always gives."""
    run_tool(
        folder,
        f"PercolatorAdapter -in features.idXML -out out.idXML -percolator_executable {folder}/percolator "
        f"-subset_max_train 300000 -decoy_pattern _rev -post_processing_tdc -out_pin in.tsv {options}",
    )
    return ET.parse(folder / "out.idXML")


@pytest.mark.parametrize(("options", "letter", "least"), [("", "m", 100), ("-peptide_level_fdrs", "r", 20)])
def test_psms_and_peptides_come_back_with_our_q_values(folder, options, letter, least):
    found = adapt(folder, options)
    names = {hit.get("id"): hit.get("accession") for hit in found.iter("ProteinHit")}
    hits = [hit for hit in found.iter("PeptideHit") if float(hit.get("score")) <= 0.05]
    proteins = [{names[each] for each in hit.get("protein_refs").split()} for hit in hits]
    targets = [each for each in proteins if not all(name.endswith("_rev") for name in each)]
    assert sum(ALBUMIN in each for each in targets) >= least
    assert sum(all(BACTERIUM in name for name in each) for each in targets) <= 0.1 * len(targets)

    direct = rescore(folder / "in.tsv", "-Y")
    expected = {
        q for each in (letter, {"m": "M", "r": "B"}[letter]) for q in numbers(direct[each], "q-value")
    }
    assert {round(float(hit.get("score")), 7) for hit in hits} == {round(q, 7) for q in expected if q <= 0.05}


@pytest.mark.parametrize("options", ["", f"-fasta {DATABASE}"], ids=["auto", "FASTA"])
def test_albumin_is_the_best_protein(folder, options):
    found = adapt(folder, f"-protein_level_fdrs -out_pout_target_proteins proteins.tab {options}")
    peps = {
        hit.get("accession"): float(hit.find("UserParam[@name='MS:1001493']").get("value"))
        for hit in found.iter("ProteinHit")
    }
    assert min(peps, key=peps.get) == ALBUMIN
    picked = column(parse((folder / "proteins.tab").read_text()), "ProteinId")
    assert len(picked) > 100 and all(
        peps[name] == 1 for name in peps if name.removesuffix("_rev") in picked and name not in picked
    )
    (folder / "proteins.tab").unlink()  # OpenMS would not replace it.
