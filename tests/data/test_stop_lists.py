"""The lists of function words, and the warning about a list for the wrong language."""

import pytest
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ppl_models import Corpus, InputError, ModelWarning, function_words
from ppl_models.data import word_lists

# For each language: some of its commonest function words, and some plain words of content.
WORDS = {
    "arabic": ("في من على أن إلى التي", "دولة عمل وقت يوم حكومة"),
    "bulgarian": ("на и да в се е", "държава работа време година човек"),
    "catalan": ("de la i el que amb", "estat feina temps govern llarg"),
    "chinese": ("的 了 是 在 和 我", "国家 工作 时间 政府 看"),
    "czech": ("a se v na je že", "stát práce čas člověk den"),
    "danish": ("og i at det er til", "stat arbejde tid mand have"),
    "dutch": ("de van het een en is", "staat werk tijd mens jaar"),
    "english": ("the of and to is didn't", "bill interest system fire amount computer"),
    "finnish": ("ja on ei että se oli", "valtio työ aika ihminen vuosi"),
    "french": ("de la le et l' qu'il", "état droite travail temps personne"),
    "german": ("der die und ist nicht für", "staat arbeit zeit recht jahr"),
    "greek": ("και το να της είναι ΣΤΟΥΣ", "κράτος εργασία χρόνος άνθρωπος νερό"),
    "gujarati": ("છે અને આ કે પણ માટે", "રાજ્ય કામ સમય માહિતી પાણી"),
    "hebrew": ("את של לא על זה הוא", "מדינה עבודה זמן בית מקום"),
    "hindi": ("के है में की और से", "राज्य काम समय घर पानी"),
    "hungarian": ("a az és hogy nem is", "állam munka idő ember új"),
    "indonesian": ("yang dan di ini dengan untuk", "negara kerja waktu orang hari"),
    "italian": ("di e che il dell' è", "stato lavoro governo tempo casa"),
    "japanese": ("の に は を が する", "国 仕事 時間 政府 水"),
    "korean": ("이 그 있다 그리고 수 것", "국가 사람 시간 정부 물"),
    "malaysian": ("yang dan di ini kerana untuk", "negara kerja masa orang hari"),
    "norwegian": ("og i det er på å", "stat arbeid tid folk år"),
    "persian": ("و در به از که را", "دولت کار زمان کشور سال"),
    "polish": ("w i się na nie że", "państwo praca czas człowiek rok"),
    "portuguese": ("de a o que não é", "estado trabalho tempo sistema pessoas"),
    "romanian": ("de și şi în la că", "stat muncă timp om drept"),
    "russian": ("и в не на что это", "жизнь работа время человек мир"),
    "slovak": ("a sa v na je že", "štát práca čas človek deň"),
    "spanish": ("de la que el en y", "estado empleo trabajo tiempo verdad"),
    "swedish": ("och i att det är på", "stat arbete tid dag rätt"),
    "turkish": ("ve bir bu İçin değil mı", "devlet iş zaman insan yüz"),
    "ukrainian": ("і в не на що це", "життя робота час людина рік"),
    "vietnamese": ("của và là có không được", "nước việc người nhà học"),
}


def test_every_language_is_tested():
    assert word_lists.languages() == tuple(WORDS)


@pytest.mark.parametrize("language", WORDS)
def test_a_list_drops_function_words_and_keeps_words_of_content(language):
    common, content = WORDS[language]
    corpus = Corpus.from_texts([common, content], stop_words=function_words(language))
    assert corpus.vocabulary == tuple(sorted(content.split()))
    assert corpus.tokenizing.joins == ()  # So each entry is spelled as the tokenizer spells it.
    if language != "english":
        assert word_lists.read_stop_words(language.title()) == function_words(language)


def test_english_in_python_is_still_scikit_learns_list():
    corpus = Corpus.from_texts([*ENGLISH_STOP_WORDS, "tea did"], stop_words="english")
    assert corpus.vocabulary == ("did", "tea")


def test_an_unknown_language_is_refused():
    with pytest.raises(InputError, match="for 'klingon'. The languages are arabic, "):
        function_words("klingon")


SENTENCES = {
    "french": "Le thé est dans la tasse, et il y a du lait pour les enfants qui en veulent.",
    "german": "Der Tee ist in der Tasse, und die Milch steht auf dem Tisch für das Kind.",
    "portuguese": "O chá está na xícara, e há um pouco de leite para as crianças que o querem.",
    "russian": "Чай уже в чашке, а молоко стоит на столе, и его хватит для всех.",
}


@pytest.mark.parametrize("language", SENTENCES)
def test_another_languages_list_gets_a_warning_that_names_the_right_one(language):
    texts = [SENTENCES[language]]
    for wrong in ("english", function_words("english"), "turkish"):
        with pytest.warns(ModelWarning, match=f'stop_words="{language}"'):
            with_wrong_list = Corpus.from_texts(texts, stop_words=wrong)
    assert Corpus.from_texts(texts, stop_words=language).lengths < with_wrong_list.lengths
    Corpus.from_texts(texts, stop_words=["tea"])  # A list of one's own gets no warning.
