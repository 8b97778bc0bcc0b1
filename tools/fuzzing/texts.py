"""Small valid files, written out by hand to use the corners of each format."""

_HMM = """~h "{name}" <BeginHMM> <NumStates> 4 <State> 2 ~s "{0}" <State> 3 ~s "{1}" ~t "t" <EndHMM>
"""
_GMM = """<DiagGMM> <GCONSTS> [ 0 0 ] <WEIGHTS> [ 0.5 0.5 ]
<MEANS_INVVARS> [
 1 2 3
 -1 0 1 ] <INV_VARS> [
 0.1 0.2 0.1
 0.2 0.1 0.2 ] </DiagGMM>
"""
_TOPOLOGY = """<Topology> <TopologyEntry> <ForPhones> 1 2 3 </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State>
<State> 1 </State> </TopologyEntry> </Topology>
"""
_KALDI_MODEL = f"""<TransitionModel> {_TOPOLOGY}<Triples> 4
1 0 0
2 0 1
2 0 2
3 0 3
</Triples> <LogProbs> [ 0{" -0.69" * 8} ] </LogProbs> </TransitionModel>
<DIMENSION> 3 <NUMPDFS> 4
{_GMM * 4}"""
_KALDI_TREE = """ContextDependency 3 1 ToPdf TE 1 4 ( NULL CE 0
SE 0 [ 1 3 ] { CE 1 CE 2 } TE -1 1 ( CE 3 ) ) EndContextDependency
"""
_PHONES = "<eps> 0\nsil 1\na 2\nb 3\n#0 4\n"
_LHOTSE_RECORDING = (
    '{"id": "r", "sources": [{"type": "file", "channels": [0], "source": "voice.wav"}], '
    '"transforms": [{"name": "Speed", "kwargs": {"factor": 1.1}}]}'
)
_LHOTSE_SUPERVISION = (
    '{"id": "u", "recording_id": "r", "start": 0.1, "duration": 1.1, "channel": 0, "text": "ab", '
    '"speaker": "ann", "alignment": {"word": [["ab", 0.2, 0.8, 0.9]], "phone": [["a", 0.2, 0.3]]}}'
)
_MDEF = """0.3
4 n_base
2 n_tri
24 n_state_map
36 n_tied_state
12 n_tied_ci_state
4 n_tied_tmat
# base lft rt p attrib tmat ... state ids
SIL - - - filler 0 0 1 2 N
a - - - n/a 1 9 10 11 N
b - - - n/a 2 18 19 20 N
é - - - n/a 3 27 28 29 N
a b b i n/a 1 12 13 14 N
b SIL a b n/a 2 21 22 23 N
"""
_PAGE = """<!DOCTYPE html><html><head><meta charset="iso-8859-2"></head><body><nav>Home</nav>
<article><p>On 3 May 1999, Dr. Lee paid &#36;12.50 for a caf&eacute; (his second).</p>
<table><tr><td colspan="2">He was not pleased.</td></tr></table></article></body></html>
"""
_RESPONSE = f"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n{_PAGE}"
_RECORD = (
    "WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: http://example.invalid/\r\n"
    f"Content-Length: {len(_RESPONSE)}\r\n\r\n{_RESPONSE}\r\n\r\n"
)
_DICTIONARY = "a a\nab a b\nbab b a b\nbab(2) b a\nabba a b a\n"

TEXTS = {
    "words.ctm": """;; A comment
u 1 0.10 0.40 ab 0.9
u 1 0.50 0.30 bab 0.6
u 1 0.90 0.30 a 0.3
v A 0.20 0.50 abba 0.8
""",
    "choices.ctm": """u 1 0.1 0.4 ab NA
u 1 * * <ALT_BEGIN>
u 1 0.5 0.3 bab
u 1 * * <ALT>
u 1 * * @
u 1 * * <ALT_END>
u 1 0.9 0.3 a b 0.5
""",
    "ref.stm": """;; LABEL "F" "Female" "Women"
u 1 ann 0.00 0.85 <o,female> ab { bab / a b / @ } (a)
u 1 bob 0.85 1.40 abba th-
u 1 bob 1.40 1.50 IGNORE_TIME_SEGMENT_IN_SCORING
v A ann 0.00 1.00 abba [laugh]
""",
    "ref.txt": "u ab a a\nv abba\n",
    "said.txt": "ab bab a\n",
    "phones.mlf": """#!MLF!#
"*/u.lab"
1000000 3000000 a -12.5 ab -20.1
3000000 5000000 b -7.6
5000000 9000000 "\\303\\251" -3 'em
///
0 9000000 a
.
"*/v.lab"
abba
.
""",
    "rules.glm": """;; Rules
* case_sensitive = 'F'
ab => a b / [ ] __ [ ]
;; INPUT_DEPENDENT_APPLICATION = "ctm"
[bab] => [{ bab / b ab }]
""",
    "names.txt": "abba\nbab b a\nAb Bab\n",
    "words.dic": _DICTIONARY,
    "words.dct": 'a [] 0.5 a\n\\\'em [em] a b sp\n"b a" b a\n\\303\\251 a\n',
    "lexiconp.txt": "a 1.0 0.2 1.1 0.9 a\nab 0.5 0.2 1.0 1.0 a b\nbab 1.0 0.3 1.0 1.0 b a b\n",
    "sentences.txt": "ab bab a\nabba a ab bab\na ab\nbab bab abba a ab\n",
    "raw.txt": "On 3 May 1999, Dr. Lee paid $12.50 (4.5%) at 10:30 for the 2nd time.\n",
    "one.de": "Das ist ein „kleiner“ Test.\nEr kostet 3,50 Euro.\n",
    "two.de": "Dies ist ein kleiner Test.\nEs kostet 3,50 Euro!\n",
    "one.confidences": "0.5 0.9 1 0.2 0.8\n0.1 0.9 0.9 1\n",
    "stems.txt": "kleiner klein\nkostet kost\n",
    "paraphrases.txt": "[X] ||| das ist ||| dies ist ||| p=1\ner\tes\n",
    "grammar/top.gram": """#JSGF V1.0 UTF-8 en;
grammar top;
import <other.*>;
/* A comment */
public <say> = /2/ ab [ "a a" ] <more>* {tag} | /0.5/ ( bab | <NULL> )+ <end>;
<end> = a <end> | abba;
""",
    "grammar/other.gram": "#JSGF V1.0;\ngrammar other;\npublic <more> = bab | <VOID>;\n",
    "letters.rules": "V = [ae]\na -> a | a a / V.* _ $  # A comment\na -> a\nb -> b\n",
    "nested.slf": """VERSION=1.0
SUBLAT=inner
N=2 L=1
I=0 t=0.1 W=!NULL
I=1 t=0.5 W=bab v=2
J=0 S=0 E=1 a=-3 l=-1
.
UTTERANCE=u base=10 lmscale=8 wdpenalty=-1 acscale=0.5 prscale=1 tscale=1
start=0 end=3
N=4 L=4
I=0 t=0 W=<s>
I=1 t=0.1 L=inner
I=2 t=0.4 W="ab"
I=3 t=0.9 W=</s>
J=0 S=0 E=1 a=-10.5 l=-1 r=-0.1 p=0.6
J=1 S=0 E=2 a=-12 l=-2 p=0.4
J=2 S=1 E=3 a=-20 l=-0.5 p=0.6
J=3 S=2 E=3 a=-21 l=-0.7 p=0.4
""",
    "graph.att": "0 1 a a 0.5\n0 2 ab ab 1.5\n1 2 bab <eps>\n2 0.25\n",
    "decode/lat.1": "u\n0 1 1 1.5,10,3_4_7_8\n0 1 2 2,11,7_8_3_4\n1 2 0 0.5,3,1_1_2\n2 0,1,\n\n",
    "decode/words.txt": "<eps> 0\nab 1\nbab 2\n",
    "decode/final.mdl": _KALDI_MODEL,
    "decode/frame_subsampling_factor": "3\n",
    "decode/phones/align_lexicon.int": "0 0 1\n1 1 2 3\n2 2 3 2\n",
    "feat.params": "-nfilt 25\n-lowerf 130\n-upperf 6800\n-wlen 0.025 -alpha 0.97 -nfft 512\n"
    "-samprate 16000 -frate 100 -ncep 13 -lifter 22 -warp_params 1.1 -remove_noise yes\n"
    "-svspec 0-12/13-25/26-38 -cmninit 40,3,-1 -ldadim 0 -varfloor 0.001\n",
    "htk.cfg": "TARGETKIND = PLP_E_D_A\nHPARM: NUMCHANS = 24\nNUMCEPS = 12\nSOURCERATE = 625\n"
    "TARGETRATE = 100000\nWINDOWSIZE = 250000\nLPCORDER = 12\nCOMPRESSFACT = 0.33\nESCALE = 0.1\n"
    "SILFLOOR = 50\nDELTAWINDOW = 2\nWARPFREQ = 1.1\nWARPLCUTOFF = 200\nWARPUCUTOFF = 6000\n"
    'ADDDITHER = 1\n#include "feat.include"\n',
    "feat.include": "PREEMCOEF = 0.97\nCEPLIFTER = 22\n",
    "mfcc.conf": "--sample-frequency=16000 # Hz\n--frame-shift=10\n--frame-length=25\n--dither=1\n"
    "--num-mel-bins=23\n--num-ceps=13\n--low-freq=20\n--high-freq=-400\n--energy-floor=1\n"
    "--cepstral-lifter=22\n--vtln-warp=0.9\n--vtln-low=100\n--vtln-high=-500\n--snip-edges=false\n",
    "matrix.txt": " [\n 1 0.1 0 0.5\n 0 1 0.2 -1\n 0.3 0 1 2 ]\n",
    "data/wav.scp": "r voice.wav\n"
    "s sox voice.wav -t wav -r 8k - remix 1 speed 1.1 vol 2 trim 0.1 1.2 |\n"
    "t sph2pipe -f wav -p -c 1 -t 0:1.4 voice.wav |\n",
    "data/segments": "u r 0.00 1.40\nv s 0.10 -1\nw t 0.2 1.2 0\n",
    "data/text": "u ab bab a\nv abba\nw a\n",
    "data/utt2spk": "u ann\nv bob\nw bob\n",
    "data/spk2utt": "ann u\nbob v w\n",
    "data/spk2gender": "ann f\nbob m\n",
    "list.fileids": "voice 10 140 u\nvoice 0 -1 v\n",
    "list.transcription": "<s> ab bab(2) </s> (u)\nabba (v -1234)\n",
    "list.scp": 'u.wav=voice.wav[10,139]\n"voice.wav"\n',
    "text-mdef/mdef": _MDEF,
    "text-kaldi/final.mdl": _KALDI_MODEL,
    "text-kaldi/tree": _KALDI_TREE,
    "text-kaldi/phones.txt": _PHONES,
    "text-kaldi/cmvn_opts": "--norm-means=true --norm-vars=false\n",
    "text-kaldi/splice_opts": "--left-context=1 --right-context=1\n",
    "text-kaldi/final.mat": " [\n 1 0 0 0.1 0 0\n 0 1 0 0 0.1 0\n 0 0 1 0 0 0.1 ]\n",
    "text-kaldi/mfcc.conf": "--num-ceps=2\n",
    "mfa/final.mdl": _KALDI_MODEL,
    "mfa/tree": _KALDI_TREE,
    "mfa/phones.txt": _PHONES,
    "mfa/delta_opts": "--delta-order=0 --delta-window=2\n",
    "mfa/meta.yaml": "date: 2020-01-01\nfeatures: &f\n  type: mfcc\n  num_coefficients: 3\n"
    "  frame_shift: 10\n  use_pitch: false\ncopy: *f\nphones: [a, b]\n",
    "topo": _TOPOLOGY,
    "text-htk/macros": "~o <StreamInfo> 2 1 1 <VecSize> 2 <NullD> <MFCC_0> <DiagC>\n"
    '~v "floor" <Variance> 1 0.01\n',
    "text-htk/hmmdefs": """~m "g1" <Mean> 1 -1 <Variance> 1 20 <GConst> 2.5
~m "g2" <RClass> 1 <Mean> 1 5 ~v "floor"
~t "t" <TransP> 4 0 1 0 0  0 0.6 0.4 0  0 0 0.7 0.3  0 0 0 0
~s "x" <NumMixes> 2 2 <SWeights> 2 1 1 <Stream> 1 <TMix> g 0.5*2
<Stream> 2 <Mixture> 1 0.5 ~m "g1" <Mixture> 2 0.5 <Mean> 1 7 <Variance> 1 30
~s "y" <Stream> 1 ~m "g1" <Stream> 2 ~m "g1"
~h "sp" <BeginHMM> <NumStates> 3 <State> 2 ~s "x"
<TransP> 3 0 0.7 0.3  0 0.5 0.5  0 0 0 <EndHMM>
"""
    + _HMM.format("x", "x", name="sil")
    + _HMM.format("x", "y", name="b-a+b")
    + _HMM.format("y", "y", name="a-b+a"),
    "text-htk/tiedlist": "sil\nsp\nb-a+b\nsil-a+b b-a+b\na-b+a\n",
    "text-htk/trees": """QS 'L_b' { "b-*","sil-?+*" }
a[2]
{
 0 'L_b' -1 "x"
 -1 'L_b' "y" "x"
}
a[3]
 "y"
""",
    "text-htk/config.yaml": "samplerate: 16000\nHCopy:\n  TARGETKIND: MFCC_0\n  NUMCEPS: 1\n",
    "recipe.toml": """description = "A recipe"
[inputs]
text = { help = "a text", default = "sentences.txt" }
order = 3
[[step]]
run = "lm build"
args = ["{text}"]
order = "{order}"
normalize = true
output = "{output}/{{lm}}.arpa"
stdout = "{output}/printed"
may-fail = false
""",
    "groups.toml": '[news]\nrecordings = ["v*", "[a-u]"]\ndict = "words.dic"\n'
    'text = ["sentences.txt"]\ntext-weight = 0.5\n',
    "page.html": _PAGE,
    "crawl.warc": _RECORD * 2,
    "language.toml": """number_language = "es"
decimal_mark = ","
group_mark = "."
point = "coma"
whole_decimals = 2
years = [1100, 2099]
ordinal_suffixes = ["nd"]
months = ["may"]
elisions = ["l"]
rewrites = [['(\\d):(\\d)', '\\1 y \\2']]
plural_endings = [["", "s"]]
titles = { dr = "doctor" }
symbols = { "%" = "por ciento" }
units = { km = ["kilómetro", "kilómetros"] }
currencies = { "$" = ["dólar", "dólares", "centavo", "centavos"] }
""",
    "romanian.txt": "Țara în care ea își găsește o casă.\nCasa și fața sunt în țară, 3 ani.\n",
    "french.txt": "Elles sont arrivé hier.\nIl a payer deux cent euros, n’est-ce pas ?\n",
    "french.ctm": """u 1 0.1 0.3 elles 0.9
u 1 0.4 0.2 sont 0.8
u 1 0.6 0.5 arrivé(2) 0.7
u 1 1.4 0.3 deux 0.9
u 1 1.7 0.3 cent 0.4
""",
    "labels.txt": "u 0.0 1.2 prepared\nu 1.2 2.5 high\nv low\nr 0 1.4 low\n",
    "changes.tsv": "u 1 0.10\tab\tbab\tA reason\n",
    "treebank.conllu": """# sent_id = show-1
# planning_type = planned
1\til\til\tPRON\t_\t_\t2\tsubj\t_\tAlignBegin=100|AlignEnd=300
2\tparle\tparler\tVERB\t_\t_\t0\troot\t_\tAlignBegin=300|AlignEnd=700
3-4\tdu\t_\t_\t_\t_\t_\t_\t_\t_
3\tde\tde\tADP\t_\t_\t2\tobl\t_\tAlignBegin=700|AlignEnd=800
4\tle\tle\tDET\t_\t_\t3\tdet\t_\tAlignBegin=800|AlignEnd=900
""",
    "lexique.tsv": "ortho\tphon\tlemme\tcgram\tgenre\tnombre\tinfover\tfreqfilms2\tfreqlivres\n"
    "aimé\teme\taimer\tVER\tm\ts\tpar:pas;\t50.5\t60,1\n",
    "phone-table.txt": "## Phone and replacement\nAH\tə\nER ə ɹ\n",
    "table.ppdb": "[VB/NP] ||| shut ||| close ||| p(e|f)=0.51 ||| 0-0 ||| Equivalence\n",
    "whisper.json": """{"text": " Ab ba", "segments": [{"start": 0.1, "end": 1.2, "text": " Ab ba",
"speaker": "A", "words": [{"word": " Ab", "start": 0.1, "end": 0.5, "probability": 0.9},
{"word": " ba", "start": 0.6, "end": 1.2, "score": 0.4}]}]}
""",
    "vosk.json": """{"partial" : "ab"}
{"result" : [{"conf" : 0.9, "end" : 0.5, "start" : 0.1, "word" : "ab"}], "text" : "ab"}
{"alternatives" : [{"confidence" : 21.5, "result" : [{"end" : 1.2, "start" : 0.6, "word" : "ba"}],
"text" : "ba"}]}
""",
    "styled.vtt": """WEBVTT

NOTE a comment

first
00:00.100 --> 00:01.200 align:start
<v Ann>ab <i>ba</i> &amp; <00:00.900>ab
""",
    "nemo.jsonl": """{"audio_filepath": "voice.wav", "offset": 0.1, "duration": 1.2, "text": "ab"}
{"audio_filepath": "short.wav", "duration": 0.25, "text": "ba", "speaker": 7, "id": "u2"}
""",
    "lhotse/recordings.jsonl": f"{_LHOTSE_RECORDING}\n",
    "lhotse/supervisions.jsonl": f"{_LHOTSE_SUPERVISION}\n",
    "cuts.json": f"""[{{"id": "c", "start": 0.1, "duration": 1.3, "channel": 0, "type": "MonoCut",
"supervisions": [{_LHOTSE_SUPERVISION}],
"recording": {_LHOTSE_RECORDING}}}]
""",
    "microphones.txt": "x y z\n-0.05 0 0  # Left\n0.05, 0.01\n",
}
